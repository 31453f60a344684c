; ModuleID = '<stdin>'
source_filename = "blur.c"
target datalayout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"
target triple = "x86_64-pc-linux-gnu"

%struct.image = type { i32, i32, ptr }

@source = internal global [6144 x float] zeroinitializer, align 16
@__const.main.in = private unnamed_addr constant %struct.image { i32 96, i32 64, ptr @source }, align 8
@result = internal global [6144 x float] zeroinitializer, align 16
@__const.main.out = private unnamed_addr constant %struct.image { i32 96, i32 64, ptr @result }, align 8
@.str = private unnamed_addr constant [22 x i8] c"mean brightness %.3f\0A\00", align 1

; Function Attrs: nofree noinline norecurse nosync nounwind memory(readwrite, inaccessiblemem: none, target_mem0: none, target_mem1: none) uwtable
define dso_local void @blur(ptr noundef readonly captures(none) %in, ptr noundef readonly captures(none) %out, i32 noundef %radius) local_unnamed_addr #0 {
entry:
  br label %for.cond

for.cond:                                         ; preds = %for.cond.cleanup4, %entry
  %y.0 = phi i32 [ %radius, %entry ], [ %inc39, %for.cond.cleanup4 ]
  %height = getelementptr inbounds nuw i8, ptr %in, i64 4
  %0 = load i32, ptr %height, align 4, !tbaa !9
  %sub = sub nsw i32 %0, %radius
  %cmp = icmp slt i32 %y.0, %sub
  br i1 %cmp, label %for.cond1, label %for.cond.cleanup

for.cond.cleanup:                                 ; preds = %for.cond
  ret void

for.cond1:                                        ; preds = %for.cond, %for.cond.cleanup9
  %x.0 = phi i32 [ %inc36, %for.cond.cleanup9 ], [ %radius, %for.cond ]
  %1 = load i32, ptr %in, align 8, !tbaa !13
  %sub2 = sub nsw i32 %1, %radius
  %cmp3 = icmp slt i32 %x.0, %sub2
  br i1 %cmp3, label %for.body5, label %for.cond.cleanup4

for.cond.cleanup4:                                ; preds = %for.cond1
  %inc39 = add nsw i32 %y.0, 1
  br label %for.cond, !llvm.loop !14

for.body5:                                        ; preds = %for.cond1
  %sub6 = sub nsw i32 0, %radius
  br label %for.cond7

for.cond7:                                        ; preds = %for.cond.cleanup14, %for.body5
  %sum.0 = phi float [ 0.000000e+00, %for.body5 ], [ %sum.1, %for.cond.cleanup14 ]
  %dy.0 = phi i32 [ %sub6, %for.body5 ], [ %inc21, %for.cond.cleanup14 ]
  %cmp8.not = icmp sgt i32 %dy.0, %radius
  br i1 %cmp8.not, label %for.cond.cleanup9, label %for.cond12

for.cond.cleanup9:                                ; preds = %for.cond7
  %mul23 = shl nsw i32 %radius, 1
  %add24 = or disjoint i32 %mul23, 1
  %mul27 = mul nsw i32 %add24, %add24
  %conv = uitofp nneg i32 %mul27 to float
  %div = fdiv float 1.000000e+00, %conv
  %mul28 = fmul float %sum.0, %div
  %pixels29 = getelementptr inbounds nuw i8, ptr %out, i64 8
  %2 = load ptr, ptr %pixels29, align 8, !tbaa !16
  %3 = load i32, ptr %out, align 8, !tbaa !13
  %mul31 = mul nsw i32 %y.0, %3
  %add32 = add nsw i32 %mul31, %x.0
  %idxprom33 = sext i32 %add32 to i64
  %arrayidx34 = getelementptr inbounds float, ptr %2, i64 %idxprom33
  store float %mul28, ptr %arrayidx34, align 4, !tbaa !17
  %inc36 = add nsw i32 %x.0, 1
  br label %for.cond1, !llvm.loop !19

for.cond12:                                       ; preds = %for.cond7, %for.body15
  %sum.1 = phi float [ %add19, %for.body15 ], [ %sum.0, %for.cond7 ]
  %dx.0 = phi i32 [ %inc, %for.body15 ], [ %sub6, %for.cond7 ]
  %cmp13.not = icmp sgt i32 %dx.0, %radius
  br i1 %cmp13.not, label %for.cond.cleanup14, label %for.body15

for.cond.cleanup14:                               ; preds = %for.cond12
  %inc21 = add nsw i32 %dy.0, 1
  br label %for.cond7, !llvm.loop !20

for.body15:                                       ; preds = %for.cond12
  %pixels = getelementptr inbounds nuw i8, ptr %in, i64 8
  %4 = load ptr, ptr %pixels, align 8, !tbaa !16
  %add = add nsw i32 %y.0, %dy.0
  %5 = load i32, ptr %in, align 8, !tbaa !13
  %mul = mul nsw i32 %add, %5
  %add17 = add nsw i32 %mul, %x.0
  %add18 = add nsw i32 %add17, %dx.0
  %idxprom = sext i32 %add18 to i64
  %arrayidx = getelementptr inbounds float, ptr %4, i64 %idxprom
  %6 = load float, ptr %arrayidx, align 4, !tbaa !17
  %add19 = fadd float %sum.1, %6
  %inc = add nsw i32 %dx.0, 1
  br label %for.cond12, !llvm.loop !21
}

; Function Attrs: nofree noinline norecurse nosync nounwind memory(readwrite, inaccessiblemem: none, target_mem0: none, target_mem1: none) uwtable
define dso_local void @stretch(ptr noundef readonly captures(none) %image, float noundef %low, float noundef %high) local_unnamed_addr #0 {
entry:
  br label %for.cond

for.cond:                                         ; preds = %for.body, %entry
  %i.0 = phi i32 [ 0, %entry ], [ %inc, %for.body ]
  %0 = load i32, ptr %image, align 8, !tbaa !13
  %height = getelementptr inbounds nuw i8, ptr %image, i64 4
  %1 = load i32, ptr %height, align 4, !tbaa !9
  %mul = mul nsw i32 %0, %1
  %cmp = icmp slt i32 %i.0, %mul
  br i1 %cmp, label %for.body, label %for.cond.cleanup

for.cond.cleanup:                                 ; preds = %for.cond
  ret void

for.body:                                         ; preds = %for.cond
  %pixels = getelementptr inbounds nuw i8, ptr %image, i64 8
  %2 = load ptr, ptr %pixels, align 8, !tbaa !16
  %idxprom = zext nneg i32 %i.0 to i64
  %arrayidx = getelementptr inbounds nuw float, ptr %2, i64 %idxprom
  %3 = load float, ptr %arrayidx, align 4, !tbaa !17
  %sub = fsub float %3, %low
  %sub1 = fsub float %high, %low
  %div = fdiv float 2.550000e+02, %sub1
  %mul2 = fmul float %sub, %div
  store float %mul2, ptr %arrayidx, align 4, !tbaa !17
  %inc = add nuw nsw i32 %i.0, 1
  br label %for.cond, !llvm.loop !22
}

; Function Attrs: nofree noinline nounwind uwtable
define dso_local noundef i32 @main(i32 noundef %argc, ptr noundef readnone captures(none) %argv) local_unnamed_addr #1 {
entry:
  br label %for.cond

for.cond:                                         ; preds = %for.body, %entry
  %i.0 = phi i32 [ 0, %entry ], [ %inc, %for.body ]
  %cmp = icmp samesign ult i32 %i.0, 6144
  br i1 %cmp, label %for.body, label %for.cond.cleanup

for.cond.cleanup:                                 ; preds = %for.cond
  %add = add nsw i32 %argc, 2
  call void @blur(ptr noundef nonnull @__const.main.in, ptr noundef nonnull @__const.main.out, i32 noundef %add)
  call void @stretch(ptr noundef nonnull @__const.main.out, float noundef 3.200000e+01, float noundef 2.240000e+02)
  br label %for.cond2

for.body:                                         ; preds = %for.cond
  %mul = mul nuw nsw i32 %i.0, 37
  %shr = lshr i32 %i.0, 3
  %xor = xor i32 %mul, %shr
  %and = and i32 %xor, 255
  %conv = uitofp nneg i32 %and to float
  %idxprom = zext nneg i32 %i.0 to i64
  %arrayidx = getelementptr inbounds nuw float, ptr @source, i64 %idxprom
  store float %conv, ptr %arrayidx, align 4, !tbaa !17
  %inc = add nuw nsw i32 %i.0, 1
  br label %for.cond, !llvm.loop !23

for.cond2:                                        ; preds = %for.body6, %for.cond.cleanup
  %total.0 = phi double [ 0.000000e+00, %for.cond.cleanup ], [ %add10, %for.body6 ]
  %i1.0 = phi i32 [ 0, %for.cond.cleanup ], [ %inc12, %for.body6 ]
  %cmp3 = icmp samesign ult i32 %i1.0, 6144
  br i1 %cmp3, label %for.body6, label %for.cond.cleanup5

for.cond.cleanup5:                                ; preds = %for.cond2
  %div = fdiv double %total.0, 6.144000e+03
  %call = call i32 (ptr, ...) @printf(ptr noundef nonnull dereferenceable(1) @.str, double noundef %div)
  ret i32 0

for.body6:                                        ; preds = %for.cond2
  %idxprom7 = zext nneg i32 %i1.0 to i64
  %arrayidx8 = getelementptr inbounds nuw float, ptr @result, i64 %idxprom7
  %0 = load float, ptr %arrayidx8, align 4, !tbaa !17
  %conv9 = fpext float %0 to double
  %add10 = fadd double %total.0, %conv9
  %inc12 = add nuw nsw i32 %i1.0, 1
  br label %for.cond2, !llvm.loop !24
}

; Function Attrs: nofree nounwind
declare noundef i32 @printf(ptr noundef readonly captures(none), ...) local_unnamed_addr #2

attributes #0 = { nofree noinline norecurse nosync nounwind memory(readwrite, inaccessiblemem: none, target_mem0: none, target_mem1: none) uwtable "min-legal-vector-width"="0" "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="x86-64" "target-features"="+cmov,+cx8,+fxsr,+mmx,+sse,+sse2,+x87" "tune-cpu"="generic" }
attributes #1 = { nofree noinline nounwind uwtable "min-legal-vector-width"="0" "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="x86-64" "target-features"="+cmov,+cx8,+fxsr,+mmx,+sse,+sse2,+x87" "tune-cpu"="generic" }
attributes #2 = { nofree nounwind "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="x86-64" "target-features"="+cmov,+cx8,+fxsr,+mmx,+sse,+sse2,+x87" "tune-cpu"="generic" }

!llvm.module.flags = !{!0, !1, !2, !3}
!llvm.errno.tbaa = !{!5}

!0 = !{i32 1, !"wchar_size", i32 4}
!1 = !{i32 8, !"PIC Level", i32 2}
!2 = !{i32 7, !"PIE Level", i32 2}
!3 = !{i32 7, !"uwtable", i32 2}
!5 = !{!6, !6, i64 0}
!6 = !{!"int", !7, i64 0}
!7 = !{!"omnipotent char", !8, i64 0}
!8 = !{!"Simple C/C++ TBAA"}
!9 = !{!10, !6, i64 4}
!10 = !{!"image", !6, i64 0, !6, i64 4, !11, i64 8}
!11 = !{!"p1 float", !12, i64 0}
!12 = !{!"any pointer", !7, i64 0}
!13 = !{!10, !6, i64 0}
!14 = distinct !{!14, !15}
!15 = !{!"llvm.loop.mustprogress"}
!16 = !{!10, !11, i64 8}
!17 = !{!18, !18, i64 0}
!18 = !{!"float", !7, i64 0}
!19 = distinct !{!19, !15}
!20 = distinct !{!20, !15}
!21 = distinct !{!21, !15}
!22 = distinct !{!22, !15}
!23 = distinct !{!23, !15}
!24 = distinct !{!24, !15}
